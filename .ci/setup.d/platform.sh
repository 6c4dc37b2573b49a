# jq for the documented pipeline, and systemd-analyze to verify the unit of `claw service install`.
debian jq systemd
