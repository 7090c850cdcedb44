"""What the commands can be told, from the command line and from YAML. Each field is the option of the same name."""
