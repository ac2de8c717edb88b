#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Linq;
using System.Text.RegularExpressions;
using Tensorflow;
using Tensorflow.Keras;
using Tensorflow.NumPy;

/// <summary>Lists, names and loads TensorFlow.NET's variables.</summary>
internal static class TfVariables
{
    /// <summary>Layer by layer, as Keras orders them. The model's own list has all trained ones first.</summary>
    public static IEnumerable<IVariableV1> Of(ILayer model) => model.Layers.SelectMany(Of).Concat(model.Weights).Distinct();

    public static List<(string Name, IVariableV1 Variable)> Named(IEnumerable<IVariableV1> variables)
    {
        var named = new List<(string, IVariableV1)>();
        var taken = new HashSet<string>();
        foreach (IVariableV1 variable in variables)
        {
            string stem = Regex.Replace(variable.Name, @":[0-9]+\z", ""), name = stem;
            for (int n = 2; !taken.Add(name); n++)
            {
                name = $"{stem}_{n}";
            }
            named.Add((name, variable));
        }
        return named;
    }

    public static void Load(string path, List<(string Name, IVariableV1 Variable)> variables, Action<IVariableV1, NDArray> write)
    {
        var start = new NamedArrays();
        foreach (var (name, variable) in variables)
        {
            start[name] = new ShapedArray(new double[variable.shape.dims.Aggregate(1L, (a, b) => a * b)], variable.shape.dims);
        }
        Recorder.LoadWeights(path).CopyTo(start);
        foreach (var (name, variable) in variables)
        {
            Array flat = variable.dtype.as_base_dtype() switch
            {
                TF_DataType.TF_DOUBLE => start[name].ToDoubles(),
                TF_DataType.TF_INT32 => Array.ConvertAll(start[name].ToDoubles(), Convert.ToInt32),
                TF_DataType.TF_INT64 => Array.ConvertAll(start[name].ToDoubles(), Convert.ToInt64),
                _ => start[name].ToFloats(),
            };
            write(variable, new NDArray(flat, variable.shape));
        }
    }
}
