using System.Globalization;
using TfMirror.Engines;
using TfMirror.Recording;

namespace TfMirror;

/// <summary><c>dotnet run</c> trains the sample, and prints each iteration's loss.</summary>
internal static class Program
{
    private const string Usage = "usage: dotnet run -- [--iterations N] [--seed N | --weights FILE.safetensors]";

    private static int Main(string[] args)
    {
        if (args.Intersect(["-h", "--help"]).Any())
        {
            Console.WriteLine(Usage);
            return 0;
        }

        try
        {
            var (start, iterations) = Parse(args);
            TrainSample(start, iterations);
            return 0;
        }
        catch (Exception error) when (
            error is SetupException or FormatException or InvalidDataException or IOException or UnauthorizedAccessException)
        {
            Console.Error.WriteLine($"error: {error.Message}");
            return 2;
        }
    }

    private static void TrainSample(Weight[] start, int iterations)
    {
        using var tf = Engine.Open(TensorFlowLibrary.Find());
        Console.Error.WriteLine($"engine: {tf.Name}");
        var train = new Train(tf, start, Sample.Activations, Sample.Loss, new Optimizer());
        var batch = new Batch(Sample.Inputs, Sample.Targets, Rows: Sample.Targets.Length);
        for (var iteration = 0; iteration < iterations; iteration++)
        {
            Console.WriteLine(FormattableString.Invariant($"iter {iteration:000}: Loss={train.Step(batch):F4}"));
        }
    }

    private static (Weight[] Start, int Iterations) Parse(string[] args)
    {
        var (seed, file, iterations) = ((int?)null, (string?)null, Sample.Iterations);
        foreach (var option in args.Chunk(2))
        {
            switch (option)
            {
                case ["--iterations", _]:
                    iterations = WholeNumber(option, least: 1);
                    break;
                case ["--seed", _]:
                    seed = WholeNumber(option, least: 0);
                    break;
                case ["--weights", { Length: > 0 } path]:
                    file = path;
                    break;
                default:
                    throw new FormatException($"'{string.Join(' ', option)}' is not an option with its value\n{Usage}");
            }
        }

        if (seed is not null && file is not null)
        {
            throw new FormatException("--seed and --weights both set the starting weights; give one of them");
        }

        var start = Sample.RandomWeights(seed ?? 0);
        return (file is null ? start : ReadWeights(file, like: start), iterations);
    }

    private static int WholeNumber(string[] option, int least) =>
        int.TryParse(option[1], NumberStyles.None, CultureInfo.InvariantCulture, out var number) && number >= least
            ? number
            : throw new FormatException($"{option[0]} is '{option[1]}', and must be a whole number from {least} to {int.MaxValue}");

    /// <summary>Reads what <c>tfmirror weights</c> saved, or a run's <c>final.safetensors</c>.</summary>
    private static Weight[] ReadWeights(string path, Weight[] like)
    {
        if (!File.Exists(path))
        {
            throw new FileNotFoundException($"{path} is not a file");
        }

        var stored = Recorder.LoadWeights(path);
        var weights = Array.ConvertAll(like, weight =>
        {
            var found = stored.FirstOrDefault(it => it.Key == weight.Name || it.Key == $"weights/{weight.Name}").Value
                ?? throw new InvalidDataException($"{path} has no tensor {weight.Name}");
            return found.Shape.Select(size => (long)size).SequenceEqual(weight.Shape)
                ? weight with { Values = found.ToFloats() }
                : throw new InvalidDataException(
                    $"{path}: {weight.Name} has shape ({string.Join(", ", found.Shape)}), "
                    + $"and the sample's has ({string.Join(", ", weight.Shape)})");
        });
        return stored.Count == like.Length
            ? weights
            : throw new InvalidDataException($"{path} has {stored.Count} tensors, and the sample has {like.Length}");
    }
}
