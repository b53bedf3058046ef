"""One module for each subcommand, whose `command` is loaded only when it is asked for."""
