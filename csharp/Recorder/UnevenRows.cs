#nullable enable

namespace TfMirror.Recording;

using System.Collections.Generic;
using System.Linq;

/// <summary>Inputs whose rows differ in length, as token ids do before they are padded.</summary>
internal static class UnevenRows
{
    /// <summary>A batch of one for each of the <paramref name="count"/> sources, or null if the inputs are not of that kind.</summary>
    public static List<ShapedArray>? Split(Arguments read, ShapedArray? inputs, int count)
    {
        var parts = inputs?.Parts() ?? new() { ("", inputs) };
        var columns = new List<(string Name, List<ArrayView> Rows)>();
        foreach (var (name, array) in parts.Where(part => part.Array is not null))
        {
            if (array!.JaggedRows() is not { } rows || rows.Count != count)
            {
                return null;
            }
            columns.Add((name, rows.ConvertAll(row => read.View("a row of the inputs", row, mayBeEmpty: true))));
        }
        if (columns.All(column => column.Rows.All(row => row.Has(column.Rows[0].Shape))))
        {
            return null;
        }
        var batches = new List<ShapedArray>();
        for (int row = 0; row < count; row++)
        {
            var batch = new NamedArrays();
            foreach (var (name, rows) in columns)
            {
                batch[name] = ShapedArray.Of(rows[row].AsOneStep());
            }
            batches.Add(inputs!.Parts() is null ? batch[""] : (ShapedArray)batch);
        }
        return batches;
    }
}
