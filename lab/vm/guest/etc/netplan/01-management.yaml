network:
  version: 2
  ethernets:
    enP7s7:
      dhcp4: true
      dhcp-identifier: mac
