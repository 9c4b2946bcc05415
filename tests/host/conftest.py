from support.tool_sources import sources  # noqa: F401
