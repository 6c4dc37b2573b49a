# The real broker and clients for the MQTT and TCP channels.
debian mosquitto mosquitto-clients netcat-openbsd inetutils-telnet
export PATH="$PATH:/usr/sbin"
