"""What this machine says and does: its clock, disks, accounts and sockets. None of it knows of jobs."""
