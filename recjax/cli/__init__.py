"""The `recjax` command. Results go to standard output, progress to standard error."""
