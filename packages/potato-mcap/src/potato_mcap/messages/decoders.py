"""Choosing the decoder for a channel, and finding the definitions that it needs."""

from collections import ChainMap

from potato_core.plugins import OptionError, ProcessCache, Source
from potato_mcap.containers.container import Channel
from potato_mcap.messages.decoder import MessageDecoder, UnreadableError
from potato_mcap.messages.definitions import MessageField, parse_idl, parse_msg, type_name
from potato_mcap.messages.json_messages import JsonDecoder
from potato_mcap.messages.ros import RosDecoder
from potato_mcap.messages.standard_types import standard_types

#: The name and fields of each type in the `.msg` files that the user gave.
Definitions = tuple[tuple[str, tuple[MessageField, ...]], ...]

_decoders = ProcessCache[MessageDecoder](512)


def read_definitions(folder: Source) -> Definitions:
    """The `.msg` files in a package, in its `msg` folder or anywhere in a workspace."""
    found: dict[str, tuple[MessageField, ...]] = {}
    for relative in sorted(name for name in (folder.walk() if folder.is_dir() else ()) if name.endswith(".msg")):
        file = folder / relative
        package = file.parent.parent if file.parent.name == "msg" else file.parent
        try:
            found |= parse_msg(f"{package.name}/{file.name.removesuffix('.msg')}", file.read_text())
        except ValueError as error:
            raise OptionError(f"{file.url} cannot be parsed: {error}. Correct that line.") from None
    if not found:
        raise OptionError(f"{folder.url} holds no .msg files. Give definitions the folder of a ROS package.")
    return tuple(found.items())


def decoder_for(channel: Channel, definitions: Definitions, where: str) -> MessageDecoder:
    """Raises `UnreadableError` if the channel's encoding or type is unknown."""
    return _decoders.get((channel[2:], definitions, where), lambda: _make(channel, definitions, where))


def _make(channel: Channel, definitions: Definitions, where: str) -> MessageDecoder:
    if channel.encoding == "json":
        return JsonDecoder(channel.definition, where)
    if channel.encoding == "protobuf":
        from potato_mcap.messages.protobuf import ProtobufDecoder

        return ProtobufDecoder(channel.type, channel.definition)
    if channel.encoding not in ("cdr", "ros1"):
        raise UnreadableError(f"its encoding is {channel.encoding!r}, and Potato reads cdr, ros1, protobuf and json")
    name, text = type_name(channel.type), channel.definition.decode(errors="replace")
    given, own = dict(definitions), {}
    try:
        if text.strip():
            own = parse_idl(text) if channel.schema_encoding.endswith("idl") else parse_msg(channel.type, text)
    except ValueError as error:
        raise UnreadableError(str(error)) from None
    # As a last resort, match a type without its package, since a folder need not be named after its package.
    namesakes = [fields for one, fields in definitions if one.rpartition("/")[2] == name.rpartition("/")[2]]
    last_resort = {name: namesakes[0]} if len(set(namesakes)) == 1 else {}
    return RosDecoder(ChainMap(own, given, dict(standard_types()), last_resort), name, channel.encoding == "cdr", where)
