// The steps of a port, as docs/transformer.md walks through them. The first argument chooses one.
using TfMirror.Recording;
using Transformer;

NamedArrays weights = Recorder.LoadWeights("model.safetensors");
var model = new Decoder(weights, args.Contains("--neighbours") ? Pairing.Neighbours : Pairing.Halves);
int[] prompt = { 7, 41, 3, 19, 28, 3, 45, 12 };

switch (args.FirstOrDefault())
{
    case "embeddings":
        Record(recorder =>
        {
            model.Embed(prompt);
            recorder.Predict(new[] { prompt }, layers: model.Layers);
        });
        return 0;
    case "block":
        Record(recorder =>
        {
            model.Block(0, model.Embed(prompt));
            recorder.Predict(new[] { prompt }, layers: model.Layers);
        });
        return 0;
    case "whole":
        Record(recorder => recorder.Predict(new[] { prompt }, new[] { model.Forward(prompt) }, model.Layers));
        return 0;
    case "decode":
        Record(Decode);
        return 0;
    case "test":
        return Test();
    default:
        Console.Error.WriteLine("give a step: embeddings, block, whole, decode or test");
        return 2;
}

static void Record(Action<Recorder> step)
{
    using var recorder = new Recorder("port.run", overwrite: true);
    step(recorder);
}

void Decode(Recorder recorder)
{
    int[] tokens = prompt;
    for (int call = 0; call < 5; call++)
    {
        float[][] logits = model.Forward(tokens);
        recorder.Predict(new[] { tokens }, new[] { logits }, continues: call > 0);
        tokens = new[] { Array.IndexOf(logits[^1], logits[^1].Max()) };
    }
}

// A test framework would report the exception itself. The file holds one sequence, so one model will do.
int Test()
{
    try
    {
        Expected.Load("expected.safetensors").Assert(inputs => new[] { model.Forward(inputs.ToInts()) });
        Console.WriteLine("passed");
        return 0;
    }
    catch (OutputDiffersException error)
    {
        Console.WriteLine(error.Message);
        return 1;
    }
}
