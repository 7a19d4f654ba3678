# The tunnel test starts strongSwan itself, in namespaces, so the packages must not.
RUNLEVEL=1 SYSTEMD_OFFLINE=1 apt_install iproute2 tcpdump strongswan-charon strongswan-swanctl \
  nftables libcharon-extra-plugins libstrongswan-standard-plugins
