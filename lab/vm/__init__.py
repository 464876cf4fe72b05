"""Two virtual machines like a pair of Sparks: systemd, cgroup v2, netplan, DHCP, swap, Docker and Soft-RoCE."""
