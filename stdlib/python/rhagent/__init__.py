"""Write rhagent's tools in Python: `rhagent.toolkit` for a plugin file, `rhagent.extension` for a package."""
