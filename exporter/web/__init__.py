"""The HTTP server. No route changes anything, and none waits for a GPU."""
