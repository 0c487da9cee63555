"""What any part needs of the machine: files, text, the launcher and a heartbeat."""
