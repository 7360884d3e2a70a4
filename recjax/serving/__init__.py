"""What a fitted model does between raw ids and lists."""
