# The terminal in which the terminal interface is tested.
debian tmux
