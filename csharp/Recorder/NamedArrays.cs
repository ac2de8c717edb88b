#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections;
using System.Collections.Generic;
using System.Linq;

/// <summary>Arrays by tensor name, in the order in which they were first set.</summary>
public sealed class NamedArrays : IReadOnlyCollection<KeyValuePair<string, ShapedArray>>
{
    private readonly List<string> _names = new();
    private readonly Dictionary<string, ShapedArray> _arrays = new();

    /// <summary>How many tensors there are.</summary>
    public int Count => _names.Count;

    /// <summary>The tensor of that name. A gradient or layer set to null counts as not recorded.</summary>
    [System.Diagnostics.CodeAnalysis.AllowNull]
    public ShapedArray this[string name]
    {
        get => _arrays.TryGetValue(name, out var array)
            ? array
            : throw new KeyNotFoundException($"there is no tensor '{name}' among {string.Join(", ", _names)}");
        set
        {
            if (!_arrays.ContainsKey(name))
            {
                _names.Add(name);
            }
            _arrays[name] = value!;
        }
    }

    /// <summary>Fills every array of the destination: by name, and failing that by order.</summary>
    public void CopyTo(NamedArrays destination)
    {
        bool byName = destination._names.All(_arrays.ContainsKey);
        if (!byName && destination.Count != Count)
        {
            throw new ArgumentException(
                $"the tensors {string.Join(", ", _names)} match "
                + $"{string.Join(", ", destination._names)} neither by name nor by order");
        }
        foreach (var (from, to) in (byName ? destination._names : _names).Zip(destination._names, (from, to) => (from, to)))
        {
            try
            {
                this[from].CopyTo(destination[to] ?? throw new ArgumentException("the array is null"));
            }
            catch (ArgumentException error)
            {
                throw new ArgumentException($"'{from}' cannot be copied to '{to}': {error.Message}");
            }
        }
    }

    /// <inheritdoc/>
    public IEnumerator<KeyValuePair<string, ShapedArray>> GetEnumerator() =>
        _names.Select(name => KeyValuePair.Create(name, _arrays[name])).GetEnumerator();

    IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

    internal bool Has(string name) => _arrays.ContainsKey(name);
}
