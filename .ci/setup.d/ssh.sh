# sshd, when root starts it, needs its privilege separation folder.
mkdir -p /run/sshd
