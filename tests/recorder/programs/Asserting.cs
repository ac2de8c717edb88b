// Holds a port, right or wrong, to saved expectations, as part of Plain.cs.
using System;
using System.Collections.Generic;
using System.Linq;
using TfMirror.Recording;

internal static class Asserting
{
    /// <summary>Ports of the model in test_expected.py, which gives `scores` and `mean`.</summary>
    public static Dictionary<string, Func<ShapedArray, ShapedArray>> Ports() => new()
    {
        ["right"] = inputs => Port(inputs),
        ["backwards"] = inputs => Port(inputs, backwards: true),
        ["three-in-a-million"] = inputs => Port(inputs, factor: 1.000003f),
        ["nan"] = inputs => Port(inputs, factor: float.NaN),
        ["missing"] = inputs => new NamedArrays { ["scores"] = Port(inputs)["scores"] },
        ["nothing"] = _ => null,
        ["misshapen"] = inputs => new NamedArrays { ["scores"] = Port(inputs)["scores"].ToFloats() },
    };

    // Its scores are (class, row), and the model's (row, class). The factor is on the mean of a second row.
    private static NamedArrays Port(ShapedArray inputs, bool backwards = false, float factor = 1)
    {
        float[] x = inputs["x"].ToFloats();
        int rows = inputs["x"].Shape[0], width = inputs["x"].Shape[1];
        float[,] scores = new float[3, rows];
        float[] mean = new float[rows];
        var columns = backwards ? Enumerable.Range(0, width).Reverse() : Enumerable.Range(0, width);
        for (int row = 0; row < rows; row++)
        {
            foreach (int column in columns)
            {
                for (int label = 0; label < 3; label++)
                {
                    scores[label, row] += x[row * width + column] * MathF.Sin(column * 3 + label + 1);
                }
                mean[row] += x[row * width + column];
            }
            mean[row] = mean[row] / width * (row == 1 ? factor : 1);
        }
        return new NamedArrays { ["scores"] = scores, ["mean"] = mean };
    }
}
