"""All that the commands write, to standard output, a file or standard error."""
