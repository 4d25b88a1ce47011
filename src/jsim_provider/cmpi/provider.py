"""The operations that a WBEM server calls. The library that `jsim cmpi build` makes runs this inside the server."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial

from _jsim_cmpi import ffi, lib

from jsim_provider.cmpi.gateway import Gateway, Route, UsersConnection, status_and_words
from jsim_provider.cmpi.indications import Relay
from jsim_provider.cmpi.names import INDICATION_PROVIDER, class_of_provider
from jsim_provider.cmpi.objects import Objects, Pointer, check, names, text
from jsim_provider.cmpi.replies import Instance, Series
from jsim_provider.errors import InvalidError, JsimError, RefusedError
from jsim_provider.wire.values import ObjectPath
from jsim_provider.wire.xml_text import to_wire

logger = logging.getLogger(__name__)

_ONLY_KEYS: list[str] = []
_COPIES_SOUNDLY = "Pegasus"


class _StayLoadedError(Exception):
    """The server would unload an idle provider that has subscribers."""


class Request:
    """One call. Each public method is an operation, under the name that shim.c gives it."""

    def __init__(self, call: Pointer, gateway: Gateway, relay: Relay, namespace: str) -> None:
        self._call = call
        self._gateway = gateway
        self._relay = relay
        self._namespace = namespace
        self._provider = text(call.provider) or ""
        self._class_name = class_of_provider(self._provider)
        self._properties = names(call.properties)
        self._objects = Objects(call.broker, namespace)

    def _principal(self) -> str:
        return text(lib.principal_of(self._call.context)) or ""

    def _jsim(self) -> AbstractContextManager[UsersConnection]:
        asked = text(lib.namespace_of(self._call.path))
        if asked and asked.lower() != self._namespace.lower():
            raise RefusedError(f"jsim's provider was built with --namespace {self._namespace}, not {asked}")
        return self._gateway.speaking_for(self._principal())

    def _path(self) -> ObjectPath:
        return self._objects.read_path(self._call.path)

    def _route(self) -> Route:
        call = self._call
        return Route(text(call.role), text(call.result_class), text(call.result_role))

    def _return_all(self, found: Iterator[Series], *, as_paths: bool = False) -> None:
        result = self._call.result
        for_instance = Objects(self._call.broker, self._namespace)
        try:
            for series in found:
                for instance in self._instances(series, for_instance):
                    if as_paths:
                        status = lib.return_path(result, for_instance.keep(lib.path_of(instance), b"a path"))
                    else:
                        status = lib.return_instance(result, instance)
                    check(status, "an instance")
                    for_instance.release()
                self._objects.release()
        finally:
            for_instance.release()  # the server never frees a clone
        lib.return_done(result)

    def _instances(self, series: Series, objects: Objects) -> Iterator[Pointer]:
        """Copies of the model are faster to make, but sfcb corrupts a copy as an array is set in it."""
        if text(lib.server_name(self._call.broker)) != _COPIES_SOUNDLY:
            for different in series.differences:
                yield objects.instance(series.whole(different), self._call.properties)
            return
        original = self._objects.instance(series.model, self._call.properties)
        for different in series.differences:
            instance = objects.keep(lib.clone_instance(original), series.model.class_name)
            objects.set_all(lib.set_property, instance, different)
            yield instance

    def enumerate_names(self) -> None:
        """Of the provider's own class, whichever superclass the server names."""
        with self._jsim() as jsim:
            self._return_all(jsim.list_instances(self._class_name, _ONLY_KEYS), as_paths=True)

    def enumerate_instances(self) -> None:
        """As `enumerate_names`."""
        with self._jsim() as jsim:
            self._return_all(jsim.list_instances(self._class_name, self._properties))

    def get_instance(self) -> None:
        """By its path."""
        with self._jsim() as jsim:
            self._return_all(jsim.get_instance(self._path(), self._properties))

    def create_instance(self) -> None:
        """Returns its path."""
        with self._jsim() as jsim:
            path = jsim.create_instance(self._class_name, self._objects.read_properties(self._call.instance))
        check(lib.return_path(self._call.result, self._objects.path(path)), "the new instance's path")
        lib.return_done(self._call.result)

    def modify_instance(self) -> None:
        """A blank instance shows what the server fills in by itself."""
        objects = self._objects
        given = objects.read_properties(self._call.instance)
        filled_in = objects.read_properties(objects.instance(Instance(self._class_name.encode(), [])))
        with self._jsim() as jsim:
            jsim.modify_instance(self._path(), given, filled_in, self._properties)

    def delete_instance(self) -> None:
        """By its path."""
        with self._jsim() as jsim:
            jsim.delete(self._path())

    def exec_query(self) -> None:
        """OpenPegasus passes the language where the standard has the query, which is always the longer."""
        language, query = sorted([text(self._call.language) or "", text(self._call.query) or ""], key=len)
        with self._jsim() as jsim:
            self._return_all(jsim.list_matches(self._class_name, language, query))

    def associators(self) -> None:
        """By the provider's own association."""
        with self._jsim() as jsim:
            self._return_all(jsim.list_associators(self._class_name, self._path(), self._route(), self._properties))

    def associator_names(self) -> None:
        """As `associators`."""
        with self._jsim() as jsim:
            found = jsim.list_associators(self._class_name, self._path(), self._route(), _ONLY_KEYS)
            self._return_all(found, as_paths=True)

    def references(self) -> None:
        """The instances of the provider's own association."""
        with self._jsim() as jsim:
            found = jsim.list_references(self._class_name, self._path(), text(self._call.role), self._properties)
            self._return_all(found)

    def reference_names(self) -> None:
        """As `references`."""
        with self._jsim() as jsim:
            found = jsim.list_references(self._class_name, self._path(), text(self._call.role), _ONLY_KEYS)
            self._return_all(found, as_paths=True)

    def invoke_method(self) -> None:
        """On an instance or on the class."""
        call, objects = self._call, self._objects
        arguments = objects.read_arguments(call.inputs)
        with self._jsim() as jsim:
            returned, outputs = jsim.invoke_method(self._path(), text(call.method) or "", arguments)
        objects.set_all(lib.set_argument, call.outputs, [each for each in outputs if each.value is not None])
        check(lib.return_value(call.result, *objects.value(returned)), "the return value")
        lib.return_done(call.result)

    def _selection(self) -> tuple[int, str]:
        """A server activates one filter for each class of indication that it covers."""
        return int(ffi.cast("uintptr_t", self._call.filter)), self._path().class_name

    def activate_filter(self) -> None:
        """Someone subscribes, or the server has started with their subscription."""
        self._relay.admit(self._selection(), self._principal())

    def deactivate_filter(self) -> None:
        """A subscription ends."""
        self._relay.dismiss(self._selection())

    def enable_indications(self) -> None:
        """The call's own context ends with it, so deliveries get theirs from a copy."""
        broker = self._call.broker
        context = lib.context_for_thread(broker, self._call.context)
        self._relay.deliver_with(partial(_deliver, broker, context, self._namespace))

    def disable_indications(self) -> None:
        """The last subscription has ended."""
        self._relay.deliver_with(None)

    def clean_up(self) -> None:
        """The library and Python stay in memory, so a later load finds them ready."""
        if self._provider == INDICATION_PROVIDER:
            if self._relay.is_active and not self._call.is_terminating:
                raise _StayLoadedError
            self._relay.close()
        self._gateway.close()


def _deliver(broker: Pointer, kept_context: Pointer, namespace: str, indication: Instance) -> None:
    context = lib.context_for_thread(broker, kept_context)
    check(lib.attach_thread(broker, context), "a thread")
    objects = Objects(broker, namespace)
    try:
        try:
            made = objects.instance(indication)
        except RefusedError as error:  # such as that of a static instance, whose class the server lacks
            raise InvalidError(str(error)) from None
        check(lib.deliver_indication(broker, context, namespace.encode(), made), "an indication")
    finally:
        objects.release()
        lib.detach_thread(broker, context)


def serve(login_folder: str, namespace: str) -> None:
    """Answer the server's calls from now on."""
    gateway = Gateway(login_folder)
    relay = Relay(gateway, namespace)

    def jsim_answer(call: Pointer) -> None:
        try:
            getattr(Request(call, gateway, relay, namespace), ffi.string(call.operation).decode())()
        except _StayLoadedError:
            call.status = lib.CMPI_RC_DO_NOT_UNLOAD
        except Exception as error:
            if not isinstance(error, JsimError):
                logger.exception("jsim's provider failed")
            call.status, words = status_and_words(error)
            call.message = lib.new_string(call.broker, to_wire(words).encode())
        else:
            call.status = 0

    ffi.def_extern()(jsim_answer)
