"""One line for each event, on stderr: JSON, or plain text on a terminal. Tracebacks never show variables."""

import logging
import sys

import structlog
from structlog.typing import Processor


def configure(level: str) -> None:
    annotate: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso", key="time"),
        structlog.processors.format_exc_info,
    ]
    render: Processor = structlog.processors.JSONRenderer()
    if sys.stderr.isatty():
        render = structlog.dev.ConsoleRenderer(
            timestamp_key="time", repr_native_str=True, exception_formatter=structlog.dev.plain_traceback
        )
    structlog.configure(
        [*annotate, render],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    # Libraries log requests, with their headers, below WARNING.
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(render, foreign_pre_chain=annotate))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    # uvloop reports, as its own failure, a peer that hangs up just as a handshake ends. The request is told too.
    logging.getLogger("asyncio").addFilter(lambda record: "Fatal error on SSL protocol" not in record.getMessage())
    # It repeats, as a failed rollback, every lost connection that is reported anyway.
    logging.getLogger("psycopg").setLevel(logging.ERROR)
    # It warns whenever it closes the spare connections of a burst.
    logging.getLogger("urllib3").setLevel(logging.ERROR)
