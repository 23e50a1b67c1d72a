"""An SFTP server on loopback that serves one folder, in a thread."""

import asyncio
import threading


class SFTPServer:
    """Serves inside a `with` block. `password` may be changed meanwhile."""

    def __init__(self, root, user, password):
        self.root, self.user, self.password = root, user, password
        self.port = 0
        self._connections = set()
        self._loop = asyncio.new_event_loop()

    def __enter__(self):
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)

    def start(self):
        asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()

    def stop(self):
        """Break every connection, and take no more until `start`."""
        asyncio.run_coroutine_threadsafe(self._abort(), self._loop).result()

    async def _listen(self):
        import asyncssh

        server = self

        class Login(asyncssh.SSHServer):
            def connection_made(self, connection):
                server._connections.add(connection)

            def password_auth_supported(self):
                return True

            def validate_password(self, user, password):
                return (user, password) == (server.user, server.password)

        self._listener = await asyncssh.listen(
            "127.0.0.1",
            self.port,
            server_factory=Login,
            server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(self.root)),
            gss_host=None,
            config=None,
        )
        self.port = self._listener.get_port()

    async def _abort(self):
        self._listener.close()
        while self._connections:
            self._connections.pop().abort()
