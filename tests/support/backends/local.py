from support.backends import BaseSystem


class System(BaseSystem):
    def create_queue(self, server, name):
        server.client.create_queue(name)
