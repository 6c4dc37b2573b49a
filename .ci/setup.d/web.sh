# The browser for the web page's tests, and a reader for the QR code that it shows.
debian chromium zbar-tools
