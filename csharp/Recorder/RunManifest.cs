#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Text;

/// <summary>What a run holds.</summary>
internal sealed class RunManifest
{
    public const string Format = "tfmirror-run";
    private const int Version = 3;

    private readonly Dictionary<string, List<string>> _names = new();
    private readonly string _recordedAt = DateTimeOffset.Now.ToString("yyyy-MM-dd'T'HH:mm:sszzz", CultureInfo.InvariantCulture);
    private readonly string _precision;
    private List<(string Name, int[] Shape)> _tensors = new();

    public RunManifest(string precision)
    {
        _precision = precision is "float32" or "tf32" or "bfloat16" or "float16"
            ? precision
            : throw new ArgumentException($"precision is '{precision}'; it must be float32, tf32, bfloat16 or float16");
    }

    /// <summary>How the weights differ from those of step 0.</summary>
    public IEnumerable<string> Changes(List<(string Name, ArrayView Values)> weights)
    {
        var known = _tensors.ToDictionary(it => it.Name, it => it.Shape);
        foreach (string name in _tensors.Select(it => it.Name).Except(weights.Select(it => it.Name)))
        {
            yield return $"'{name}' is missing";
        }
        foreach (var (name, values) in weights.Where(_ => known.Count > 0))
        {
            if (!known.TryGetValue(name, out int[]? shape))
            {
                yield return $"'{name}' is new";
            }
            else if (!values.Has(shape))
            {
                yield return $"'{name}' has shape {values}, and had {ArrayView.Text(shape)}";
            }
        }
    }

    /// <summary>Takes in what a step holds, and returns whether any of it is new.</summary>
    public bool Announce(List<(string Name, ArrayView Values)> weights, List<GroupMember> members)
    {
        (int, int) State() => (_tensors.Count, _names.Values.Sum(names => names.Count));

        var before = State();
        if (_tensors.Count == 0)
        {
            _tensors = weights.ConvertAll(it => (it.Name, it.Values.Shape));
        }
        foreach (var group in members.Where(it => it.Name != "").GroupBy(it => it.Group, it => it.Name))
        {
            _names.TryAdd(group.Key, new());
            Merge(_names[group.Key], group);
        }
        return State() != before;
    }

    /// <summary>The run is closed once it has its counts.</summary>
    public void WriteTo(Stream stream, (long Recorded, long Trained, long Predictions)? counts)
    {
        var tensors = _tensors.Select(it => JsonText.OfObject(new[] { ("name", JsonText.Of(it.Name)), ("shape", JsonText.OfShape(it.Shape)) }));
        var members = new List<(string Key, string Json)>
        {
            ("format", JsonText.Of(Format)),
            ("version", JsonText.Of(Version)),
            ("engine", JsonText.Of("port")),
            ("precision", JsonText.Of(_precision)),
            ("recorded_at", JsonText.Of(_recordedAt)),
            ("tensors", $"[{string.Join(", ", tensors)}]"),
        };
        members.AddRange(_names.Select(group => (group.Key, JsonText.OfList(group.Value))));
        members.Add(("closed", counts is null ? "false" : "true"));
        if (counts is var (recorded, trained, predictions))
        {
            members.Add(("steps", JsonText.Of(recorded)));
            members.Add(("trained_steps", JsonText.Of(trained)));
            members.Add(("predictions", JsonText.Of(predictions)));
        }
        var lines = members.Select(member => $"  {JsonText.Of(member.Key)}: {member.Json}");
        stream.Write(Encoding.ASCII.GetBytes("{\n" + string.Join(",\n", lines) + "\n}\n"));
    }

    // Each new name goes just ahead of the next known name, or else at the end.
    private static void Merge(List<string> known, IEnumerable<string> names)
    {
        int place = known.Count;
        foreach (string name in names.Reverse())
        {
            if (known.IndexOf(name) is int index and >= 0)
            {
                place = index;
            }
            else
            {
                known.Insert(place, name);
            }
        }
    }
}
