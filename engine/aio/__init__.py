"""Awaiting ops from trio or asyncio, and running ``async def`` ops on trio."""
