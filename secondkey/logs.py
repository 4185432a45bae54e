import json
import logging
from datetime import UTC, datetime

from common import log_context
from common.printable import printable
from secondkey.terminal import printable_lines


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            **log_context.ids_of(record),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


class TerminalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        ids = "".join(f" {name}={value}" for name, value in log_context.ids_of(record).items())
        line = printable(f"{self.formatTime(record, '%H:%M:%S')} {record.levelname:<7} {record.getMessage()}{ids}")
        if record.exc_info:
            line += ("\n" + printable_lines(self.formatException(record.exc_info))).replace("\n", "\n    ")
        return line
