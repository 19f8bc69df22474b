"""The process in which the engine runs Python tools. `server` describes its protocol."""
