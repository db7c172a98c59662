"""Send a message over SMTP, with retries that never deliver it twice."""

import base64
import binascii
import hmac
import smtplib
import ssl
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import closing, suppress
from email.message import EmailMessage
from typing import NamedTuple

from reporter.exceptions import OutputError, summarize_error
from reporter.options import format_option
from reporter.output.email import PASSWORD_ENV_VAR, SmtpServer
from reporter.text import format_list

IMPLICIT_TLS_PORT = 465
RETRY_DELAYS_SECONDS = (1.0, 4.0)
TIMEOUT_SECONDS = 60
DATA_TIMEOUT_SECONDS = 600
"""From RFC 5321, 4.5.3.2.6: a timeout here leaves the delivery unconfirmed."""
SUPPORTED_MECHANISMS = ("PLAIN", "LOGIN", "CRAM-MD5")
"""In order of preference."""

_AUTH_SUCCESS_CODE = 235
_AUTH_CHALLENGE_CODE = 334
_PASSWORD_TRANSITION_CODE = 432
_AUTH_REQUIRED_CODE = 530
_MECHANISM_REJECTED_CODES = (504, 534, 538)
_MAX_LISTED_RECIPIENTS = 50


class SmtpReply(NamedTuple):
    """A server's reply to one command."""

    code: int
    """-1 if the server's line does not start with a code."""
    text: bytes | str

    @property
    def is_success(self) -> bool:
        """Whether the command was accepted."""
        return 200 <= self.code < 300

    @property
    def is_transient(self) -> bool:
        """Whether the same command could succeed later."""
        return 400 <= self.code < 500 and self.code != _PASSWORD_TRANSITION_CODE

    @property
    def is_recipient_limit(self) -> bool:
        """Whether this reply to RCPT means "too many recipients" (RFC 5321, 4.5.3.1.10)."""
        # The enhanced status codes X.2.* and X.3.* are about the mailbox or the message size.
        return self.code in (452, 552) and not self.has_status("4.2.", "4.3.", "5.2.", "5.3.")

    def is_session_error(self, recipient: str) -> bool:
        """Return whether this reply to RCPT rejects the session, not just `recipient`.

        A server may defer its checks of the EHLO name, the sender and the size until RCPT.
        """
        if self.code == 504 and f"<{recipient.lower()}>" not in self._decode_text().lower():
            # Postfix uses one code for the EHLO name and for addresses, and quotes the argument.
            return True
        return self.code in (421, _AUTH_REQUIRED_CODE) or self.has_status("5.3.4")

    def has_status(self, *prefixes: str) -> bool:
        """Return whether the enhanced status code (RFC 3463) starts with one of `prefixes`."""
        return self._decode_text().startswith(prefixes)

    def _decode_text(self) -> str:
        return self.text if isinstance(self.text, str) else self.text.decode(errors="replace")

    def __str__(self) -> str:
        text = self._decode_text()
        return summarize_error(f"{self.code} {text}" if self.code > 0 else text)


class UnconfirmedDeliveryError(smtplib.SMTPException):
    """The message was transmitted, wholly or in part, without a valid reply."""


class TlsNotOfferedError(smtplib.SMTPException):
    """The server does not offer STARTTLS."""


class UnsupportedMechanismError(smtplib.SMTPException):
    """The server offers none of `SUPPORTED_MECHANISMS`."""


def send_message(server: SmtpServer, message: EmailMessage) -> list[str]:
    """Send `message` and return its recipients. Raise `OutputError` unless all were accepted."""
    delivery = _Delivery(server, message)
    failure: OSError | None = None
    for delay in (0, *RETRY_DELAYS_SECONDS):
        time.sleep(delay)
        try:
            delivery.run_session()
            failure = None
        except OSError as error:
            failure = error
            if not _is_transient_error(error):
                break
        if not delivery.pending_recipients:
            break
    if failure or delivery.rejections:
        raise delivery.make_error(failure) from failure
    return delivery.delivered_recipients


def format_address_literal(ip_address: str) -> str:
    """Return `ip_address` as an EHLO argument (RFC 5321, 4.1.3)."""
    return f"[IPv6:{ip_address.partition('%')[0]}]" if ":" in ip_address else f"[{ip_address}]"


class _Delivery:
    """The state of each recipient, so that a retry goes only to those without the message."""

    def __init__(self, server: SmtpServer, message: EmailMessage) -> None:
        self.pending_recipients: list[str] = list(
            dict.fromkeys(address.addr_spec for address in message["To"].addresses)
        )
        self.delivered_recipients: list[str] = []
        self.rejections: dict[str, SmtpReply] = {}
        self._server = server
        self._sender: str = message["From"].addresses[0].addr_spec
        self._content = message.as_bytes()
        self._mechanisms: list[str] = []

    def run_session(self) -> None:
        """Connect, and submit the message for the pending recipients."""
        with closing(self._open_connection()) as session:
            self._start_session(session)
            recipients = list(self.pending_recipients)
            while recipients:
                recipients = self._run_transaction(session, recipients)
            with suppress(OSError):
                session.quit()

    def make_error(self, failure: OSError | None) -> OutputError:
        """Return an error that names `failure`, the rejected recipients and the delivered ones."""
        causes = []
        remedy = _suggest_recipient_remedy(self.rejections.values())
        if failure:
            error = _translate_smtp_error(
                failure, self._server, self._mechanisms, len(self._content)
            )
            causes, remedy = [error.cause], error.remedy
        if rejected := [f"{name} ({reply})" for name, reply in self.rejections.items()]:
            causes.append(
                f"{self._server} refused {format_list(rejected, _MAX_LISTED_RECIPIENTS)}."
            )
        if self.delivered_recipients:
            delivered = format_list(self.delivered_recipients, _MAX_LISTED_RECIPIENTS)
            causes.append(f"It was sent to {delivered}.")
        elif not isinstance(failure, UnconfirmedDeliveryError):
            causes.append("Nothing was sent.")
        return OutputError(" ".join(causes), remedy)

    def _open_connection(self) -> smtplib.SMTP:
        host, port = self._server.host, self._server.port
        # Without a local_hostname, smtplib would look up this machine's name in the DNS.
        session: smtplib.SMTP
        if self._server.uses_tls and port == IMPLICIT_TLS_PORT:
            context = ssl.create_default_context()
            session = smtplib.SMTP_SSL(host, port, "", timeout=TIMEOUT_SECONDS, context=context)
        else:
            session = smtplib.SMTP(host, port, "", timeout=TIMEOUT_SECONDS)
        assert session.sock is not None
        session.local_hostname = format_address_literal(session.sock.getsockname()[0])
        return session

    def _start_session(self, session: smtplib.SMTP) -> None:
        server = self._server
        session.ehlo_or_helo_if_needed()
        if server.uses_tls and not isinstance(session, smtplib.SMTP_SSL):
            if not session.has_extn("starttls"):
                raise TlsNotOfferedError
            session.starttls(context=ssl.create_default_context())
            session.ehlo_or_helo_if_needed()
        self._mechanisms = _get_offered_mechanisms(session)
        if server.password is not None and self._mechanisms:
            _authenticate_session(session, server.user, server.password)

    def _run_transaction(self, session: smtplib.SMTP, recipients: list[str]) -> list[str]:
        """Submit the message; return the `recipients` that exceeded the server's limit."""
        options = [f"SIZE={len(self._content)}"] if session.has_extn("size") else []
        code, text = session.mail(self._sender, options)
        if not SmtpReply(code, text).is_success:
            raise smtplib.SMTPSenderRefused(code, text, self._sender)
        accepted, over_limit = [], []
        for recipient in recipients:
            reply = SmtpReply(*session.rcpt(recipient))
            if reply.is_session_error(recipient):
                raise smtplib.SMTPResponseException(*reply)
            if reply.is_success:
                accepted.append(recipient)
                self.rejections.pop(recipient, None)
                continue
            self.rejections[recipient] = reply
            if reply.is_recipient_limit:
                over_limit.append(recipient)
            elif not reply.is_transient:
                self.pending_recipients.remove(recipient)
        if not accepted:
            return []
        self._send_content(session)
        self.delivered_recipients += accepted
        self.pending_recipients = [
            recipient for recipient in self.pending_recipients if recipient not in accepted
        ]
        return over_limit

    def _send_content(self, session: smtplib.SMTP) -> None:
        assert session.sock is not None
        session.sock.settimeout(DATA_TIMEOUT_SECONDS)
        try:
            reply = SmtpReply(*session.data(self._content))
        except smtplib.SMTPDataError:
            raise  # The DATA command was rejected, before any content was sent.
        except OSError as error:
            raise UnconfirmedDeliveryError from error
        if reply.code >= 400:
            raise smtplib.SMTPDataError(*reply)
        if not reply.is_success:
            raise UnconfirmedDeliveryError
        session.sock.settimeout(TIMEOUT_SECONDS)


def _get_offered_mechanisms(session: smtplib.SMTP) -> list[str]:
    """Return the SASL mechanisms in the server's last EHLO reply."""
    return list(dict.fromkeys(session.esmtp_features.get("auth", "").upper().split()))


def _authenticate_session(session: smtplib.SMTP, user: str, password: str) -> None:
    """Log in with UTF-8 credentials (RFC 4954 and 4616), or raise an `smtplib.SMTPException`.

    `smtplib.SMTP.login` cannot send non-ASCII credentials.
    """
    offered = _get_offered_mechanisms(session)
    mechanisms = [mechanism for mechanism in SUPPORTED_MECHANISMS if mechanism in offered]
    if not mechanisms:
        raise UnsupportedMechanismError
    login, secret = (text.encode(errors="surrogateescape") for text in (user, password))
    responders: dict[str, list[Callable[[bytes], bytes]]] = {
        "PLAIN": [lambda _: b"\0" + login + b"\0" + secret],
        "LOGIN": [lambda _: login, lambda _: secret],
        "CRAM-MD5": [lambda challenge: login + b" " + _sign_challenge(secret, challenge)],
    }
    for mechanism in mechanisms:
        code, text = session.docmd("AUTH", mechanism)
        for respond in responders[mechanism]:
            if code == _AUTH_CHALLENGE_CODE:
                code, text = session.docmd(base64.b64encode(respond(text)).decode())
        if code == _AUTH_SUCCESS_CODE:
            return
        # Repeating rejected credentials with another mechanism could lock the account.
        if code not in _MECHANISM_REJECTED_CODES:
            break
    raise smtplib.SMTPAuthenticationError(code, text)


def _sign_challenge(secret: bytes, encoded_challenge: bytes) -> bytes:
    try:
        challenge = base64.b64decode(encoded_challenge)
    except binascii.Error as error:
        raise smtplib.SMTPAuthenticationError(_AUTH_CHALLENGE_CODE, encoded_challenge) from error
    return hmac.new(secret, challenge, "md5").hexdigest().encode()


def _is_transient_error(error: OSError) -> bool:
    """Return whether another attempt could succeed, and could not deliver the message twice."""
    if isinstance(error, smtplib.SMTPResponseException):
        return SmtpReply(error.smtp_code, error.smtp_error).is_transient
    if isinstance(error, smtplib.SMTPException):
        return isinstance(error, smtplib.SMTPServerDisconnected)
    return isinstance(error, ssl.SSLEOFError) or not isinstance(error, ssl.SSLError)


def _translate_smtp_error(
    error: OSError, server: SmtpServer, mechanisms: Sequence[str], message_size: int
) -> OutputError:
    """Return the cause and remedy of `error`. `mechanisms` are those that the server offered."""
    if isinstance(error, UnconfirmedDeliveryError):
        return OutputError(
            f"{server} did not confirm the message, so it may or may not have been delivered.",
            "It was not retried. Check with a recipient before sending it again.",
        )
    if isinstance(error, TlsNotOfferedError):
        return OutputError(
            f"{server} does not offer TLS.",
            f"Use its TLS port; or, for a trusted relay, add {format_option('no_tls', True)}.",
        )
    if isinstance(error, UnsupportedMechanismError):
        return OutputError(
            f"{server} does not accept a password.",
            _suggest_authentication_remedy(server, mechanisms),
        )
    if isinstance(error, smtplib.SMTPResponseException):
        reply = SmtpReply(error.smtp_code, error.smtp_error)
        if reply.code == _AUTH_REQUIRED_CODE:
            remedy = _suggest_authentication_remedy(server, mechanisms)
        else:
            remedy = _suggest_reply_remedy(error, reply, message_size)
        return OutputError(f'{server} answered "{reply}".', remedy)
    if isinstance(error, ssl.SSLCertVerificationError):
        return OutputError(
            f"The certificate of {server} cannot be trusted: {error.verify_message.rstrip('.')}.",
            "Check the host name, or set SSL_CERT_FILE to your certificate authority's file.",
        )
    if isinstance(error, ssl.SSLError):
        return OutputError(
            f"TLS with {server} failed: {summarize_error(error)}.",
            f"Check the port in {format_option('smtp')}: 465 uses implicit TLS, and any other "
            "uses STARTTLS.",
        )
    return OutputError(
        f"{server} cannot be reached: {summarize_error(error)}.",
        f"Check {format_option('smtp')}, or try again later.",
    )


def _suggest_recipient_remedy(replies: Collection[SmtpReply]) -> str:
    """Return the remedy for `replies`, the server's rejections of RCPT commands."""
    if all(reply.is_transient or reply.is_recipient_limit for reply in replies):
        return "Try again later, and send to those addresses alone."
    if any(reply.has_status("5.7.") for reply in replies):
        return (
            f"The server's policy forbids this: check {format_option('user')} and "
            f"{PASSWORD_ENV_VAR}, {_suggest_fallback()}."
        )
    return "Check those addresses, and send to them alone."


def _suggest_authentication_remedy(server: SmtpServer, mechanisms: Sequence[str]) -> str:
    if not server.uses_tls:
        return (
            f"Remove {format_option('no_tls', True)}, and set {PASSWORD_ENV_VAR} if the server "
            "requires a login."
        )
    if not mechanisms:
        return f"It offers no authentication on this port: check the port, {_suggest_fallback()}."
    if not set(mechanisms) & set(SUPPORTED_MECHANISMS):
        return (
            f"It offers only {format_list(mechanisms)} authentication, which this tool does not "
            f"support: {_suggest_fallback()}."
        )
    if server.password is None:
        return (
            f"Set {PASSWORD_ENV_VAR}, and {format_option('user')} if the login is not the "
            "sender's address."
        )
    return (
        f"Check that {format_option('user')} may send as {format_option('from')}, "
        f"{_suggest_fallback()}."
    )


def _suggest_reply_remedy(
    error: smtplib.SMTPResponseException, reply: SmtpReply, message_size: int
) -> str:
    if reply.is_transient:
        return "Try again later."
    if isinstance(error, smtplib.SMTPAuthenticationError):
        if reply.code == _PASSWORD_TRANSITION_CODE:
            return f"Renew the account's password, and update {PASSWORD_ENV_VAR}."
        if reply.code in _MECHANISM_REJECTED_CODES:
            return f"It rejects this authentication mechanism: {_suggest_fallback()}."
        return (
            f"Check {format_option('user')} and {PASSWORD_ENV_VAR}. If password login is "
            f"disabled for the account, {_suggest_fallback()}."
        )
    if reply.code < 400:
        return (
            f"That is not a valid SMTP reply: check the host and port in {format_option('smtp')}."
        )
    if reply.has_status("5.3.4") or (reply.code == 552 and not reply.has_status("5.2.2", "5.7.")):
        return (
            f"The message of {message_size:,} bytes exceeds the server's limit: make the report "
            f"with fewer sections, {_suggest_fallback()}."
        )
    if isinstance(error, smtplib.SMTPSenderRefused) and reply.code != 504:
        return f"Check {format_option('from')}, {_suggest_fallback()}."
    return f"The rejection is permanent: {_suggest_fallback()}."


def _suggest_fallback() -> str:
    return (
        f"set {format_option('smtp')} to an SMTP relay, or write the message for a mail client "
        "with `reporter send --eml`"
    )
