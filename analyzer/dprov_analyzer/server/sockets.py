"""Parse HOST:PORT, and open listening sockets within the limit on open files."""

import errno
import ipaddress
import socket
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from dprov_analyzer.errors import ServerError, SettingsError

_NOT_ON_THIS_MACHINE = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
_FREE_PORT_ATTEMPTS = 5


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Read HOST:PORT. With no host, as in `4318` or `:4318`, it is localhost."""
        host, _, port = text.strip().rpartition(":")
        bracketed = host.startswith("[") and host.endswith("]")
        sound_port = port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65535
        if not sound_port or (":" in host and not bracketed):
            raise SettingsError(f"{text!r} is not HOST:PORT, such as localhost:4318 or [::1]:4318")
        return cls((host[1:-1] if bracketed else host).lower() or "localhost", int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def ips(self) -> list[str]:
        # SDKs send to `localhost`, and their resolver may pick either family whatever ours says.
        if self.host == "localhost":
            return ["127.0.0.1", "::1"]
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise ServerError(f"cannot listen on {self}: there is no such host") from error
        return list(dict.fromkeys(str(entry[4][0]) for entry in found))

    def is_loopback(self) -> bool:
        return all(ipaddress.ip_address(ip).is_loopback for ip in self.ips())


def allow_open_files(count: int) -> None:
    """Raise this process's limit towards that number. It often starts at 1,024 or less."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = count if hard == resource.RLIM_INFINITY else min(count, hard)
        if soft != resource.RLIM_INFINITY and soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def connection_limit(wanted: int) -> int:
    """Lower a limit on connections, so that the other listener and the store can still open files."""
    if sys.platform == "win32":
        return wanted
    import resource

    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return wanted if soft == resource.RLIM_INFINITY else min(wanted, soft * 2 // 5)


def listen(address: Address, option: str) -> list[socket.socket]:
    """Listen on each of the host's addresses, all on one port. `option` is the flag to name in an error."""
    attempts = 1 if address.port else _FREE_PORT_ATTEMPTS
    while True:
        try:
            return _listen_on_all(address)
        except OSError as error:
            # A port that was free in one family may be taken in the other.
            if attempts := attempts - 1:
                continue
            if error.errno == errno.EADDRINUSE:
                raise ServerError(
                    f"cannot listen on {address}: the port is already in use, perhaps by a Collector or "
                    f"another analyzer. Stop that, or choose another port with {option} HOST:PORT"
                ) from error
            raise ServerError(f"cannot listen on {address}: {error.strerror}") from error


def _listen_on_all(address: Address) -> list[socket.socket]:
    sockets: list[socket.socket] = []
    ips, port = address.ips(), address.port
    with ExitStack() as on_failure:
        for ip in ips:
            try:
                sockets.append(on_failure.enter_context(_listen_on(ip, port)))
            except OSError as error:
                if error.errno not in _NOT_ON_THIS_MACHINE or (ip == ips[-1] and not sockets):
                    raise
            else:
                port = sockets[0].getsockname()[1]
        on_failure.pop_all()
    return sockets


def _listen_on(ip: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in ip else socket.AF_INET
    both_families = ip == "::" and socket.has_dualstack_ipv6()
    listener = socket.create_server((ip, port), family=family, dualstack_ipv6=both_families)
    # Connections inherit it. asyncio does not set it on these, and every reply would wait for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
