"""The process that prepares and serves the model. It ends when its parent's end of stdin closes."""

import json
import os
import sys
import threading

from ds2dspy.errors import UserError


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what libraries print goes to the log
    orders = json.loads(sys.stdin.readline())
    watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    watcher.start()

    def tell(*message: object) -> None:
        replies.write(json.dumps(message) + "\n")
        replies.flush()

    from ds2dspy.lm.embedded.fetch import gguf_for
    from ds2dspy.lm.embedded.serve import serve

    try:
        path = gguf_for(orders["model"], lambda *step: tell("progress", *step))
        tell("progress", "Loading the model", 0, 1)
        server = serve(path, orders["key"], orders["slots"], orders["threads"])
    except UserError as error:
        tell("error", str(error))
    except OSError as error:
        tell("error", f"The model {orders['model']} could not be prepared: {error}. Mend that and run again.")
    else:
        tell("progress", "Loading the model", 1, 1)
        tell("ready", server.listening_address)
        watcher.join()


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    main()
