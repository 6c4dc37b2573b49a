# The terminal in which the terminal interface is tested, and pgrep.
debian tmux procps
