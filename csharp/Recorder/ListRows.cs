#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections;
using System.Collections.Generic;
using System.Linq;

/// <summary>Reads any kind of list as an array.</summary>
internal static class ListRows
{
    public static bool IsRow(Type element) => element != typeof(string) && typeof(IEnumerable).IsAssignableFrom(element);

    public static IEnumerable<Array?> Rows(Array jagged) => jagged.Cast<IEnumerable?>().Select(row => row is null ? null : ToArray(row));

    public static Array ToArray(IEnumerable list)
    {
        switch (list)
        {
            case Array array:
                return array;
            case IEnumerable<int> numbers:
                return numbers.ToArray();
            case IEnumerable<long> numbers:
                return numbers.ToArray();
            case IEnumerable<float> numbers:
                return numbers.ToArray();
            case IEnumerable<ShapedArray> arrays:
                return arrays.ToArray();
            case IEnumerable<IEnumerable> rows when list is not IEnumerable<string>:
                return rows.ToArray();
        }
        var items = list.Cast<object?>().ToList();
        var types = items.Select(item => item?.GetType() ?? typeof(object)).Distinct().ToList();
        return new ArrayList(items).ToArray(types.Count switch { 0 => typeof(float), 1 => types[0], _ => typeof(object) });
    }
}
