# The tests scan the QR codes that claw prints.
debian zbar-tools
