"""`--for`: what each trainer demands of an export, and the config and the command that train on it."""
