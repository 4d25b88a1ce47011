"""A program for a network namespace: it carries connections from a socket that it inherits to the same port inside.

While a file `cut` is in its folder, it closes each at once.
"""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import closing, suppress


async def pump(reader, writer):
    with closing(writer), suppress(OSError):
        while not reader.at_eof():
            writer.write(await reader.read(1 << 16))
            await writer.drain()


async def relay(listener):
    async def carry(outer_reader, outer_writer):
        with closing(outer_writer), suppress(OSError):
            if os.path.exists("cut"):
                return
            inner_reader, inner_writer = await asyncio.open_connection(*listener.getsockname())
            await asyncio.gather(pump(outer_reader, inner_writer), pump(inner_reader, outer_writer))

    server = await asyncio.start_server(carry, sock=listener)
    await server.serve_forever()


if __name__ == "__main__":
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)  # or no name is looked up
    print("ready", flush=True)
    asyncio.run(relay(socket.socket(fileno=int(sys.argv[1]))))
