#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Text;

/// <summary>What a program was given for one row: a text, or a file whose bytes the run holds.</summary>
internal sealed class StoredSource
{
    private static readonly UTF8Encoding StrictUtf8 = new(encoderShouldEmitUTF8Identifier: false, throwOnInvalidBytes: true);

    private StoredSource(string? fileName, byte[] content) => (FileName, Content) = (fileName, content);

    /// <summary>Null for a text.</summary>
    public string? FileName { get; }

    public byte[] Content { get; }

    public static List<StoredSource> ReadAll(Arguments read, IEnumerable<object> sources)
    {
        var listed = sources.ToList();
        if (listed.Count is 0 or > RunLimits.Sources)
        {
            throw read.Error($"there are {listed.Count} sources, and a batch needs 1 to {RunLimits.Sources}");
        }
        return listed.Select((source, row) => Read(read, $"sources[{row}]", source)).ToList();
    }

    /// <summary>Refuses half of a surrogate pair, which no other language's text can hold.</summary>
    public static byte[] Utf8(Arguments read, string what, string text)
    {
        try
        {
            return StrictUtf8.GetBytes(text);
        }
        catch (EncoderFallbackException error)
        {
            throw read.Error($"{what} is not valid Unicode at index {error.Index}");
        }
    }

    private static StoredSource Read(Arguments read, string what, object? source)
    {
        if (source is string text)
        {
            byte[] content = Utf8(read, what, text);
            return content.Length <= RunLimits.SourceTextBytes
                ? new StoredSource(null, content)
                : throw read.Error($"{what} has {content.Length} bytes, and the limit for a text is {RunLimits.SourceTextBytes >> 20} MiB");
        }
        if (source is not FileInfo file)
        {
            throw read.Error($"{what} must be a string or a FileInfo, and is {source?.GetType().Name ?? "null"}");
        }
        if (!File.Exists(file.FullName))
        {
            throw read.Error($"{what} is {file.FullName}, and there is no such file");
        }
        // FileInfo keeps an old length, and for a link gives the link's own.
        using FileStream stream = file.OpenRead();
        if (stream.Length > RunLimits.SourceFileBytes)
        {
            throw read.Error($"{what}, {file.FullName}, has {stream.Length} bytes, and the limit for a file is {RunLimits.SourceFileBytes >> 20} MiB");
        }
        using var reader = new BinaryReader(stream);
        return new StoredSource(file.Name, reader.ReadBytes((int)stream.Length));
    }
}
