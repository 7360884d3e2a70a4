"""recjax against its peers. `run` and `sequences` are the commands."""
