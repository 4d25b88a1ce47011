"""A server on loopback whose queues forward to two others, `a` and `b`. Each is reached through a FaultyProxy."""

import itertools
from contextlib import ExitStack, closing

from support import eventually
from support.backends.forward import server_section
from support.faulty_proxy import FaultyProxy
from support.servers import Server

_JOBS = '[jobs]\ngrace = "1s"\n'


class Grid:
    def __init__(self, folder, *, a="", b="", known_as=None):
        """`a` and `b` are the sites' settings. `known_as` has further lines for a site's section at the front."""
        self._numbers = itertools.count(1)
        self.sites = {}
        self.proxies = {}
        sections = ""
        with ExitStack() as stack:
            for name, slots, config in (("a", 2, a), ("b", 4, b)):
                site = stack.enter_context(closing(Server(folder / name, slots, f"{config}\n{_JOBS}"))).start()
                self.sites[name] = site
                self.proxies[name] = stack.enter_context(closing(FaultyProxy(int(site.address.url.rpartition(":")[2]))))
                sections += server_section(name, self.proxies[name].url, site.folder.credential)
                sections += (known_as or {}).get(name, "") + "\n"
            self.front = stack.enter_context(closing(Server(folder / "front", config=sections + _JOBS))).start()
            self.close = stack.pop_all().close
        self.a, self.b = self.sites.values()

    def queue(self, sites="ab", **settings):
        """A new queue of one name on all three, which the front forwards. `a=` and `b=` have its settings there."""
        name = f"q{next(self._numbers)}"
        self.front.client.create_queue(name)
        for site in self.sites:
            self.sites[site].client.create_queue(name, **settings.get(site, {}))
        for site in sites:
            self.front.client.forward(name, site, name)
        return name

    def site_of(self, job_id):
        """Once it has been handed over."""
        identity = eventually(lambda: self.front.client.job(job_id).backend_job_id).partition("@")[2]
        return next(name for name, site in self.sites.items() if site.folder.identity.read_text() == identity)

    def says(self, job_id, *words):
        """Waits until the job's status has all the words."""
        eventually(lambda: all(each in self.front.client.job(job_id).status for each in words))

    def reset(self):
        """Leave no job unfinished and no fault in place, for the next test."""
        for proxy in self.proxies.values():
            proxy.lost_answers = []
            proxy.delayed_requests = []
        for server in (self.front, *self.sites.values()):
            assert not server.client.kill_all(timeout=60).unfinished
            server.client.drain(False)
