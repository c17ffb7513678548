"""Where commands run: on this machine or in a container, with the same paths in both."""
