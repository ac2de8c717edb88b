namespace Example;

/// <summary>64 points of a grid, in a scattered order. The label is 1 where both have the same sign.</summary>
internal static class Data
{
    private const int Rows = 16;

    public static (float[][] X, float[][] Y) Batch(int step)
    {
        var x = new float[Rows][];
        var y = new float[Rows][];
        for (int row = 0; row < Rows; row++)
        {
            int cell = (step * Rows + row) * 37 % 64;
            x[row] = new[] { (cell % 8 - 3.5f) / 2, (cell / 8 - 3.5f) / 2 };
            y[row] = new[] { x[row][0] * x[row][1] > 0 ? 1f : 0f };
        }
        return (x, y);
    }
}
