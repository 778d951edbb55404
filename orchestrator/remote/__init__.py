"""`--cluster FILE`: a command is checked here, and carried out on the head of the cluster from `ray up FILE`."""
