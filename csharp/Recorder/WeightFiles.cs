#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.IO;

/// <summary>Loads a model's weights from one safetensors file, or from shards with their index.</summary>
internal static class WeightFiles
{
    private const string Whole = "model.safetensors";
    private const string Index = "model.safetensors.index.json";
    private const int LongestIndex = 100_000_000;

    public static NamedArrays Load(string path)
    {
        if (Directory.Exists(path))
        {
            path = Array.Find(new[] { Path.Combine(path, Whole), Path.Combine(path, Index) }, File.Exists)
                ?? throw new FileNotFoundException($"{path} holds neither {Whole} nor {Index}");
        }
        return path.EndsWith(".json", StringComparison.OrdinalIgnoreCase) ? Read(path, file => Shards(path, file)) : OneFile(path);
    }

    private static NamedArrays OneFile(string path) => Read(path, file => new SafetensorsReader(file).Tensors());

    private static NamedArrays Read(string path, Func<Stream, NamedArrays> read)
    {
        using FileStream file = File.OpenRead(path);
        try
        {
            return read(file);
        }
        catch (FormatException error)
        {
            throw new InvalidDataException($"{path} cannot be read as weights: {error.Message}");
        }
    }

    private static NamedArrays Shards(string indexPath, Stream index)
    {
        if (index.Length > LongestIndex)
        {
            throw new FormatException($"it has {index.Length} bytes, and the limit for an index is {LongestIndex}");
        }
        using var text = new StreamReader(index);
        object? map = JsonInput.Member(JsonInput.Parse(text.ReadToEnd()), "weight_map", "an index");
        var places = JsonInput.Members(map, "its weight_map").ConvertAll(it => (Name: it.Key, Shard: ShardPath(indexPath, it.Key, it.Value)));
        var shards = new Dictionary<string, NamedArrays>();
        var weights = new NamedArrays();
        foreach (var (name, path) in places)
        {
            if (!shards.TryGetValue(path, out NamedArrays? shard))
            {
                shard = shards[path] = OneFile(path);
            }
            weights[name] = shard.Has(name) ? shard[name] : throw new FormatException($"it puts '{name}' in {path}, which has no such tensor");
        }
        return weights;
    }

    // The file itself may be a link, as each one is in the hub's cache.
    private static string ShardPath(string indexPath, string tensor, object? shard)
    {
        if (shard is not string name || name.Trim('.', ' ') == "" || name.IndexOfAny(new[] { '/', '\\', ':' }) >= 0
            || name.IndexOfAny(Path.GetInvalidFileNameChars()) >= 0)
        {
            throw new FormatException($"it puts '{tensor}' in '{shard}', which is not the name of a file beside it");
        }
        string path = Path.Combine(Path.GetDirectoryName(indexPath) ?? "", name);
        return File.Exists(path) ? path : throw new FormatException($"it puts '{tensor}' in {path}, and there is no such file");
    }
}
