import argparse
import json
from pathlib import Path

from aiohttp import web

from tests.simulator.server import application, respond
from tests.simulator.world import dev_set


async def chat(request):
    return respond(await request.json())


parser = argparse.ArgumentParser(description="Serve the models teacher and student on loopback.")
parser.add_argument("--port", type=int, default=8000)
parser.add_argument("--write-dev", type=Path, metavar="FILE", help="write the dev set for the gsm8k preset, and exit")
arguments = parser.parse_args()
if arguments.write_dev:
    arguments.write_dev.write_text("".join(json.dumps(item) + "\n" for item in dev_set()))
else:
    web.run_app(application(chat), host="127.0.0.1", port=arguments.port, backlog=4096, access_log=None)
