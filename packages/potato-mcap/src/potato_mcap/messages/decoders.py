"""Choosing the decoder for a channel, and finding the definitions that it needs."""

from collections import ChainMap

from potato_core.plugins import OptionError, ProcessCache, Source
from potato_mcap.containers.container import Channel
from potato_mcap.messages.decoder import Decoder, UnreadableError
from potato_mcap.messages.definitions import Field, parse_idl, parse_msg, type_name
from potato_mcap.messages.json_messages import JsonDecoder
from potato_mcap.messages.ros import RosDecoder
from potato_mcap.messages.standard_types import standard_types

#: The name and text of each `.msg` file that the user gave.
Definitions = tuple[tuple[str, str], ...]

_decoders = ProcessCache[Decoder](512)


def read_definitions(folder: Source) -> Definitions:
    """The `.msg` files in a package, in its `msg` folder or anywhere in a workspace."""
    found = []
    for relative in sorted(name for name in (folder.walk() if folder.is_dir() else ()) if name.endswith(".msg")):
        file = folder / relative
        package = file.parent.parent if file.parent.name == "msg" else file.parent
        found.append((f"{package.name}/{file.name.removesuffix('.msg')}", file.read_text()))
    if not found:
        raise OptionError(f"{folder.url} holds no .msg files. Give definitions the folder of a ROS package.")
    return tuple(found)


def decoder_for(channel: Channel, definitions: Definitions, where: str) -> Decoder:
    """Raises `UnreadableError` if the channel's encoding or type is unknown."""
    return _decoders.get((channel[2:], definitions, where), lambda: _make(channel, definitions, where))


def _make(channel: Channel, definitions: Definitions, where: str) -> Decoder:
    if channel.encoding == "json":
        return JsonDecoder(channel.definition, where)
    if channel.encoding == "protobuf":
        from potato_mcap.messages.protobuf import ProtobufDecoder

        return ProtobufDecoder(channel.type, channel.definition)
    if channel.encoding not in ("cdr", "ros1"):
        raise UnreadableError(f"its encoding is {channel.encoding!r}, and Potato reads cdr, ros1, protobuf and json")
    given: dict[str, tuple[Field, ...]] = {}
    own: dict[str, tuple[Field, ...]] = {}
    try:
        for name, text in definitions:
            given |= parse_msg(name, text)
        if (text := channel.definition.decode(errors="replace")).strip():
            own = parse_idl(text) if channel.schema_encoding.endswith("idl") else parse_msg(channel.type, text)
    except ValueError as error:
        raise UnreadableError(str(error)) from None
    types = ChainMap(own, given, dict(standard_types()))
    return RosDecoder(types, type_name(channel.type), channel.encoding == "cdr", where)
