"""Mailing a saved report. The imports are lazy because every run imports this module."""

from pathlib import Path

from reporter.config import MailConfig
from reporter.exceptions import ConfigError
from reporter.output.directory import write_file_atomically


def validate_mail_config(mail: MailConfig) -> None:
    """Raise `ConfigError` if `mail` lacks a key that sending needs, or has an invalid address."""
    from reporter.output.email import parse_addresses, parse_sender, parse_server_address

    if not (mail.to and mail.sender and mail.smtp):
        values = {"mail.to": mail.to, "mail.from": mail.sender, "mail.smtp": mail.smtp}
        missing_keys = ", ".join(key for key, value in values.items() if not value)
        raise ConfigError(
            f"--send requires mail.to, mail.from and mail.smtp; missing: {missing_keys}.",
            "Give the report file a [mail] table with to, from and smtp.",
        )
    parse_addresses(mail.to)
    parse_sender(mail.sender)
    parse_server_address(mail.smtp)


def send_report(directory: Path, mail: MailConfig) -> list[str]:
    """Verify the report in `directory`, mail its PDF, and return the recipients."""
    from reporter.output.email import SmtpServer, build_message, parse_addresses, parse_sender
    from reporter.output.smtp import send_message

    sender = parse_sender(mail.sender or "")
    message = build_message(directory, sender, parse_addresses(mail.to))
    server = SmtpServer.from_address(mail.smtp or "", mail.no_tls, mail.user or sender.addr_spec)
    return send_message(server, message)


def write_draft(directory: Path, mail: MailConfig, path: Path) -> None:
    """Write the message that `send_report` would send to `path`. Only an .eml file is replaced."""
    from reporter.output.email import build_message, parse_addresses, parse_sender

    message = build_message(directory, parse_sender(mail.sender or ""), parse_addresses(mail.to))
    # Outlook opens a message with this header as a draft.
    message["X-Unsent"] = "1"
    write_file_atomically(path, message.as_bytes(), path.suffix.lower() == ".eml")
