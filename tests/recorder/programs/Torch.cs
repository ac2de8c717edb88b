// Records TorchSharp modules in the ways that test_torchsharp.py reads back.
using TfMirror.Recording;
using TorchSharp;
using TorchSharp.Modules;
using static TorchSharp.torch;

internal static class Torch
{
    private static void Main()
    {
        Tensor x = Data("x"), y = Data("y");
        Infer("float32", x, ScalarType.Float32);
        Infer("bfloat16", x, ScalarType.BFloat16);
        Infer("float16", x, ScalarType.Float16);
        Train(x, y);
        FromKeras(x);
        Misuse(x);
    }

    private static Tensor Data(string name)
    {
        ShapedArray array = Recorder.LoadWeights("data.safetensors")[name];
        return tensor(array.ToFloats(), Array.ConvertAll(array.Shape, size => (long)size));
    }

    private static void Infer(string precision, Tensor x, ScalarType type)
    {
        var model = new Net();
        model.to(type).eval();
        using var recorder = new Recorder(precision + ".run", maxSteps: 1, precision: precision);
        var recorded = new ModuleRecorder(recorder, model);
        recorded.LoadWeights("named.safetensors");
        for (int batch = 0; batch < 2; batch++)
        {
            using var scope = NewDisposeScope();
            recorded.Predict(x.to(type), model.call(x.to(type)));
        }
    }

    private static void Train(Tensor x, Tensor y)
    {
        var model = new Net();
        using var recorder = new Recorder("training.run");
        var recorded = new ModuleRecorder(recorder, model);
        recorded.LoadWeights("named.safetensors");
        for (int step = 0; step < 2; step++)
        {
            using var scope = NewDisposeScope();
            model.zero_grad();
            Tensor loss = (model.call(x).Item1 - y).square().mean();
            loss.backward();
            recorded.Step(x, y, loss);
            using var noGradients = no_grad();
            foreach (Parameter weight in model.parameters())
            {
                weight.sub_(0.1f * weight.grad!);
            }
        }
        recorded.Finish();
    }

    private static void FromKeras(Tensor x)
    {
        var model = nn.Sequential(nn.Conv2d(3, 3, 2), nn.BatchNorm2d(3, eps: 1e-3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2));
        model.eval();
        using var recorder = new Recorder("keras.run");
        var recorded = new ModuleRecorder(recorder, model);
        recorded.LoadWeights("keras.safetensors");
        recorded.Predict(new Dictionary<string, Tensor> { ["images"] = x }, new[] { model.call(x) }, weights: false);
    }

    private static void Misuse(Tensor x)
    {
        var model = new Net();
        using var recorder = new Recorder("misuse.run");
        var recorded = new ModuleRecorder(recorder, model);
        Print(() => recorded.Predict(x, model.forward(x)));
        Print(() => recorded.Predict(x, (model.call(x), model.call(x + 1))));
        model.Bypasses = true;
        recorded.Predict(x, model.call(x));
    }

    private static void Print(Action action)
    {
        try
        {
            action();
        }
        catch (InvalidOperationException error)
        {
            Console.WriteLine(error.Message);
        }
    }

    private sealed class Net : nn.Module<Tensor, (Tensor, Tensor)>
    {
        private readonly Sequential stem = nn.Sequential(nn.Conv2d(3, 4, 2), nn.BatchNorm2d(4), nn.ReLU(inplace: true));
        private readonly Linear shared = nn.Linear(4, 4);
        private readonly LSTM rnn = nn.LSTM(4, 2);

        public Net() : base(nameof(Net)) => RegisterComponents();

        public bool Bypasses { get; set; }

        public override (Tensor, Tensor) forward(Tensor x)
        {
            Tensor flow = stem.call(x).flatten(2).transpose(1, 2);
            flow = Bypasses ? shared.forward(flow) : shared.call(shared.call(flow));
            var (sequence, last, _) = rnn.call(flow);
            return (sequence, last);
        }
    }
}
