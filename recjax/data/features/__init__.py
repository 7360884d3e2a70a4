"""Side features: tables joined by id, the types of their columns, and their encoding as numbers."""
