"""Hugging Face's libraries, with their usage reports off. Their variables are read only on import."""

from typing import Any


def stop_telemetry() -> None:
    import huggingface_hub.constants

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True


def load_dataset(*args: Any, **kwargs: Any) -> Any:
    import datasets

    stop_telemetry()
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # else each load is reported to a counter
    return datasets.load_dataset(*args, **kwargs)
