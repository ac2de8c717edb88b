// Attaches Recorder.cs to TensorFlow.NET 0.150. It needs the package TensorFlow.NET alone.
// `tfmirror init-recorder --tfnet` writes this file; docs/recorder.md in tfmirror is its manual.
#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Runtime.InteropServices;
using System.Text.RegularExpressions;
using Tensorflow;
using Tensorflow.Framework;
using Tensorflow.Keras.Engine;
using Tensorflow.Keras.Losses;
using Tensorflow.NumPy;
using static Tensorflow.Binding;

/// <summary>Records the variables of a TensorFlow.NET model, under their own names.</summary>
public abstract class VariableRecorder
{
    private readonly Dictionary<string, Array> _slots = new();

    private protected VariableRecorder(Recorder recorder, IEnumerable<IVariableV1> variables)
    {
        Recorder = recorder;
        foreach (IVariableV1 variable in variables)
        {
            string stem = Regex.Replace(variable.Name, @":[0-9]+\z", ""), name = stem;
            for (int n = 2; Variables.Any(it => it.Name == name); n++)
            {
                name = $"{stem}_{n}";
            }
            Variables.Add((name, variable));
        }
        if (Variables.Count == 0)
        {
            throw new ArgumentException("there are no variables to record; build the model first");
        }
    }

    private protected Recorder Recorder { get; }

    private protected List<(string Name, IVariableV1 Variable)> Variables { get; } = new();

    /// <summary>Sets the variables from a file that <c>tfmirror weights</c> saved.</summary>
    public void LoadWeights(string path)
    {
        var start = new NamedArrays();
        foreach (var (name, variable) in Variables)
        {
            start[name] = new ShapedArray(new double[variable.shape.dims.Aggregate(1L, (a, b) => a * b)], variable.shape.dims);
        }
        Recorder.LoadWeights(path).CopyTo(start);
        foreach (var (name, variable) in Variables)
        {
            Assign(variable, start[name]);
        }
    }

    /// <summary>Stores the final weights, so that the last update is checked too, and closes.</summary>
    public void Finish() => Recorder.Finish(Weights());

    /// <summary>The copy is good until the next one to the same slot, which reuses its memory.</summary>
    private protected ShapedArray Copy(NDArray array, string slot) => new(
        array.dtype switch
        {
            TF_DataType.TF_FLOAT => Copy<float>(array, slot, Marshal.Copy),
            TF_DataType.TF_DOUBLE => Copy<double>(array, slot, Marshal.Copy),
            TF_DataType.TF_INT32 => Copy<int>(array, slot, Marshal.Copy),
            TF_DataType.TF_INT64 => Copy<long>(array, slot, Marshal.Copy),
            TF_DataType.TF_UINT8 or TF_DataType.TF_BOOL => Copy<byte>(array, slot, Marshal.Copy),
            var other => throw new NotSupportedException($"a tensor of {other} cannot be recorded"),
        },
        array.shape.dims);

    // An embedding's gradient comes as rows and their indices.
    private protected static Tensor? Dense(Tensor? gradient) =>
        gradient?.Tag is IndexedSlices rows ? IndexedSlices._indexed_slices_to_tensor(rows) : gradient;

    private protected abstract IEnumerable<NDArray> ReadVariables();

    private protected abstract void Write(IVariableV1 variable, NDArray values);

    private protected void Assign(IVariableV1 variable, ShapedArray values)
    {
        Array flat = variable.dtype.as_base_dtype() switch
        {
            TF_DataType.TF_DOUBLE => values.ToDoubles(),
            TF_DataType.TF_INT32 => Array.ConvertAll(values.ToDoubles(), Convert.ToInt32),
            TF_DataType.TF_INT64 => Array.ConvertAll(values.ToDoubles(), Convert.ToInt64),
            _ => values.ToFloats(),
        };
        Write(variable, new NDArray(flat, variable.shape));
    }

    private protected NamedArrays Weights() => Named("weights/", ReadVariables());

    private protected NamedArrays Named(string kind, IEnumerable<NDArray?> arrays)
    {
        var named = new NamedArrays();
        foreach (var (variable, array) in Variables.Zip(arrays))
        {
            named[variable.Name] = array is null ? null : Copy(array, kind + variable.Name);
        }
        return named;
    }

    // A model with one input has a lone array, and not a list of one.
    private protected static ShapedArray? OneOrList(IEnumerable<ShapedArray?> arrays)
    {
        ShapedArray?[] list = arrays.ToArray();
        return list.Length == 1 ? list[0] : (ShapedArray)list;
    }

    private protected void Record(
        ShapedArray? inputs, ShapedArray? targets, NamedArrays weights, NDArray loss,
        NamedArrays gradients, ShapedArray? sampleWeights, NamedArrays? layers = null)
    {
        if (loss.dtype == TF_DataType.TF_FLOAT)
        {
            Recorder.Step(inputs!, targets, weights, (float)Number(loss), gradients, sampleWeights, layers);
        }
        else
        {
            Recorder.Step(inputs!, targets, weights, Number(loss), gradients, sampleWeights, layers);
        }
    }

    private protected double Number(NDArray loss) => loss.size == 1
        ? Copy(loss, "loss").ToDoubles()[0]
        : throw new ArgumentException($"the loss must be one number, not {loss.size}");

    private Array Copy<T>(NDArray array, string slot, Action<IntPtr, T[], int, int> copy)
    {
        int size = checked((int)array.size);
        if (_slots.GetValueOrDefault(slot) is not T[] values || values.Length != size)
        {
            _slots[slot] = values = new T[size];
        }
        copy(array.buffer, values, 0, size);
        GC.KeepAlive(array);
        return values;
    }
}

/// <summary>Runs and records the steps of a <c>sess.run</c> loop.</summary>
public sealed class SessionRecorder : VariableRecorder
{
    private readonly Session _session;
    private readonly Tensor _loss;
    private readonly Tensor[] _weights;
    private readonly Tensor?[] _gradients;
    private readonly (string Name, Tensor Output)[] _layers;

    /// <summary>Says what to record. Make it once the graph is whole.</summary>
    /// <param name="recorder">The run to write.</param>
    /// <param name="session">The session that trains.</param>
    /// <param name="loss">The scalar that is minimized.</param>
    /// <param name="gradients">
    /// What <c>compute_gradients</c> returned. Without it, the trainable variables are recorded, and no gradients.
    /// </param>
    /// <param name="state">Variables that are not trained, such as moving averages.</param>
    /// <param name="layers">Outputs to record, such as a dropout's, in the order computed.</param>
    public SessionRecorder(
        Recorder recorder, Session session, Tensor loss, Tuple<Tensor, IVariableV1>[]? gradients = null,
        IEnumerable<IVariableV1>? state = null, IEnumerable<(string Name, Tensor Output)>? layers = null)
        : base(recorder, WithState(gradients?.Select(it => it.Item2) ?? tf.trainable_variables(), state))
    {
        (_session, _loss) = (session, loss);
        _weights = Variables.Select(it => it.Variable.AsTensor()).ToArray();
        _gradients = Variables.Select(it => Dense(gradients?.FirstOrDefault(pair => pair.Item2 == it.Variable)?.Item1)).ToArray();
        _layers = layers?.ToArray() ?? Array.Empty<(string, Tensor)>();
        if (_layers.GroupBy(it => it.Name).FirstOrDefault(same => same.Count() > 1) is { } twice)
        {
            throw new ArgumentException($"two layers have the name '{twice.Key}'");
        }
    }

    /// <summary>Takes the place of <c>sess.run((train, loss), feeds)</c>, and returns the loss.</summary>
    /// <param name="train">The operation that updates the variables.</param>
    /// <param name="inputs">The placeholder of the inputs, and the batch.</param>
    /// <param name="targets">The placeholder of the targets, and the batch's targets.</param>
    /// <param name="others">Any other feeds, such as a learning rate.</param>
    public float Run(Operation train, FeedItem inputs, FeedItem targets, params FeedItem[] others) =>
        Step(train, new[] { inputs }, new[] { targets }, others: others);

    /// <summary>As <see cref="Run"/>, for any number of inputs and targets, and for sample weights.</summary>
    /// <param name="train">The operation that updates the variables, and their state.</param>
    /// <param name="inputs">Each input's placeholder and batch, in the model's order.</param>
    /// <param name="targets">The same for the targets; null if the loss needs none.</param>
    /// <param name="sampleWeights">The same for each target's sample weights; null for one that has none.</param>
    /// <param name="others">Any other feeds, such as a learning rate.</param>
    public float Step(
        Operation train, FeedItem[] inputs, FeedItem?[]? targets, FeedItem?[]? sampleWeights = null, FeedItem[]? others = null)
    {
        FeedItem[] feeds = new FeedItem?[]?[] { inputs, targets, sampleWeights, others }
            .SelectMany(group => group ?? Array.Empty<FeedItem>()).OfType<FeedItem>().ToArray();
        if (!Recorder.KeepsNextStep)
        {
            Recorder.Skip();
            return (float)Number(_session.run((train, _loss), feeds).Item2);
        }
        // Fetched together with `train`, the weights could be from before or after the update.
        NamedArrays weights = Weights();
        // The session drops a repeated fetch from its results, and two variables can share a gradient.
        var fetches = _gradients.OfType<object>().Concat(_layers.Select(it => it.Output)).Append(_loss).Append(train)
            .Distinct<object>(ReferenceEqualityComparer.Instance).ToArray();
        NDArray[] results = _session.run(fetches, feeds);
        NDArray Result(Tensor fetch) => results[Array.FindIndex(fetches, it => ReferenceEquals(it, fetch))];
        NamedArrays gradients = Named("gradients/", _gradients.Select(it => it is null ? null : Result(it)));
        var layers = new NamedArrays();
        foreach (var (name, output) in _layers)
        {
            layers[name] = Copy(Result(output), "layers/" + name);
        }
        Record(
            Fed(inputs, "inputs"), Fed(targets, "targets"), weights, Result(_loss),
            gradients, Fed(sampleWeights, "sample_weights"), layers);
        return (float)Number(Result(_loss));
    }

    private protected override IEnumerable<NDArray> ReadVariables() => _session.run(_weights, Array.Empty<FeedItem>());

    // Given an NDArray, `assign` builds an operation for a resource, which a graph's variable is not.
    private protected override void Write(IVariableV1 variable, NDArray values) =>
        _session.run(variable.assign(tf.constant(values)));

    // State takes its place in the order of creation, which is the model's where names do not match.
    private static IEnumerable<IVariableV1> WithState(IEnumerable<IVariableV1> trained, IEnumerable<IVariableV1>? state)
    {
        if (state is null)
        {
            return trained;
        }
        IVariableV1[] created = tf.global_variables();
        return trained.Union(state).OrderBy(it => Array.IndexOf(created, it));
    }

    private ShapedArray? Fed(FeedItem?[]? feeds, string group) =>
        feeds is null ? null : OneOrList(feeds.Select((feed, i) => feed is null ? null : Fed(feed, $"{group}/{i}")));

    private ShapedArray Fed(FeedItem feed, string slot) => feed.Value switch
    {
        Array array => array,
        Tensor tensor => Copy(tensor as NDArray ?? tensor.numpy(), slot),
        _ => throw new ArgumentException("a batch must be fed as an NDArray or an array"),
    };
}

/// <summary>
/// Records <c>model.fit</c>, as one of its callbacks. A callback sees neither the batch nor the
/// gradients, and only a running mean of the loss. So this one slices each batch itself, which
/// needs <c>shuffle: false</c>, and computes the compiled loss and its gradients a second time.
/// </summary>
public sealed class FitRecorder : VariableRecorder, ICallback
{
    // Far above what rounding does to a running mean, and far below what another batch does.
    private const double MeanTolerance = 1e-4;

    private readonly IModel _model;
    private readonly Tensor[] _inputs;
    private readonly Tensor _targets;
    private readonly Tensor? _sampleWeights;
    private readonly int _batchSize;
    private (Batch Batch, NamedArrays Weights, NDArray Loss, NamedArrays Gradients)? _begun;
    private float _lossSum;
    private long _rowsSeen;

    /// <summary>Give it the model, data, batch size, and sample or class weights that <c>fit</c> gets.</summary>
    public FitRecorder(
        Recorder recorder, IModel model, NDArray x, NDArray y, int batchSize = 32,
        NDArray? sampleWeight = null, Dictionary<int, float>? classWeight = null)
        : this(recorder, model, new[] { x }, y, batchSize)
    {
        if (sampleWeight is not null && classWeight is not null)
        {
            throw new ArgumentException(
                "given both, fit drops the class weights and weights each batch by all the sample weights; "
                + "multiply them, and give it sample weights alone");
        }
        if (sampleWeight is not null && (sampleWeight.ndim == 0 || sampleWeight.shape[0] != y.shape[0]))
        {
            throw new ArgumentException($"sampleWeight has shape {sampleWeight.shape}, and the targets have {y.shape[0]} rows");
        }
        _sampleWeights = classWeight is not null ? ByClass(y, classWeight)
            : sampleWeight is not null ? tf.cast(sampleWeight, tf.float32)
            : null;
    }

    /// <summary>The same for a model with several inputs, to which <c>fit</c> cannot apply weights.</summary>
    public FitRecorder(Recorder recorder, IModel model, IEnumerable<NDArray> x, NDArray y, int batchSize = 32)
        : base(recorder, model.Layers.SelectMany(layer => layer.Weights).Concat(model.Weights).Distinct())
    {
        if (batchSize < 1)
        {
            throw new ArgumentOutOfRangeException(nameof(batchSize), $"batchSize is {batchSize}; it must be at least 1");
        }
        (_model, _inputs, _targets, _batchSize) = (model, x.ToArray<Tensor>(), y, batchSize);
    }

    Dictionary<string, List<float>> ICallback.history { get; set; } = new();

    void ICallback.on_epoch_begin(int epoch) => (_lossSum, _rowsSeen) = (0, 0);

    void ICallback.on_train_batch_begin(long step)
    {
        if (!Recorder.KeepsNextStep)
        {
            Recorder.Skip();
            return;
        }
        long start = step * _batchSize, stop = Math.Min(start + _batchSize, _targets.shape[0]);
        if (start >= stop)
        {
            throw OtherBatches($"fit has a batch {step}, which is past the end of the data");
        }
        var rows = new Slice((int)start, (int)stop);
        var batch = new Batch(Array.ConvertAll(_inputs, x => x[rows]), _targets[rows], _sampleWeights?[rows]);
        NamedArrays weights = Weights();
        var (loss, gradients) = Evaluate(batch);
        _begun = (batch, weights, loss, gradients);
    }

    void ICallback.on_train_batch_end(long end_step, Dictionary<string, float> logs)
    {
        // With validation data, fit ends each epoch's last batch twice.
        if (_begun is not var ((x, y, sampleWeights), weights, loss, gradients))
        {
            return;
        }
        _begun = null;
        _lossSum += (float)Number(loss) * y.shape[0];
        _rowsSeen += y.shape[0];
        float mean = _lossSum / _rowsSeen;
        if (logs.TryGetValue("loss", out float reported) && Math.Abs(reported - mean) > MeanTolerance * Math.Abs(mean))
        {
            throw OtherBatches(FormattableString.Invariant(
                $"at batch {end_step}, fit's mean loss is {reported}, and the batches in their order give {mean}"));
        }
        Record(
            OneOrList(x.Select((input, i) => Copy(input.numpy(), $"inputs/{i}"))), Copy(y.numpy(), "targets"), weights, loss,
            gradients, sampleWeights is null ? null : Copy(sampleWeights.numpy(), "sample_weights"));
    }

    private protected override IEnumerable<NDArray> ReadVariables() => Variables.Select(it => it.Variable.numpy());

    private protected override void Write(IVariableV1 variable, NDArray values) => variable.assign(values);

    // A row's class is its largest column, or else its only value.
    private static Tensor ByClass(Tensor targets, Dictionary<int, float> weights)
    {
        Tensor classes = targets.ndim == 2 && targets.shape[1] > 1 ? tf.math.argmax(targets, 1) : targets;
        return tf.constant(Array.ConvertAll(
            tf.cast(classes, tf.int32).numpy().ToArray<int>(),
            label => weights.TryGetValue(label, out float weight)
                ? weight
                : throw new ArgumentException($"classWeight has no weight for the class {label}")));
    }

    private (NDArray Loss, NamedArrays Gradients) Evaluate(Batch batch)
    {
        static Tensor AsFitGivesIt(Tensor rows) => rows.shape.ndim == 1 ? tf.expand_dims(rows, -1) : rows;

        // A pass in training mode moves batch statistics, and recording must not change the training.
        List<IVariableV1> trainable = _model.TrainableVariables;
        var statistics = Variables.Select(it => it.Variable).Except(trainable).Select(it => (it, it.numpy())).ToList();
        using var tape = tf.GradientTape();
        Tensor loss = CompiledLoss().Call(
            AsFitGivesIt(batch.Targets),
            _model.Apply(Array.ConvertAll(batch.Inputs, AsFitGivesIt), training: true),
            batch.SampleWeights is null ? null : AsFitGivesIt(batch.SampleWeights));
        Tensor[] gradients = tape.gradient(loss, trainable);
        foreach (var (variable, values) in statistics)
        {
            Write(variable, values);
        }
        return (loss.numpy(), Named("gradients/", Variables
            .Select(it => trainable.IndexOf(it.Variable))
            .Select(i => i < 0 ? null : Dense(gradients[i])?.numpy())));
    }

    // The model keeps its loss private, and `compile` may have chosen another than it was asked for.
    private ILossFunc CompiledLoss()
    {
        for (Type? type = _model.GetType(); type is not null; type = type.BaseType)
        {
            if (type.GetField("loss", BindingFlags.Instance | BindingFlags.NonPublic)?.GetValue(_model) is ILossFunc loss)
            {
                return loss;
            }
        }
        throw new NotSupportedException("the model's compiled loss was not found; FitRecorder knows TensorFlow.Keras 0.15");
    }

    private static InvalidOperationException OtherBatches(string evidence) => new(
        $"FitRecorder cannot follow this fit: {evidence}. Call fit with shuffle: false, with the recorder's "
        + "data, batch size and sample or class weights, and without validation_split. A callback cannot see "
        + "the mask of a dropout: set its rate to 0, or write the loop yourself and record the layer.");

    private sealed record Batch(Tensor[] Inputs, Tensor Targets, Tensor? SampleWeights);

    void ICallback.on_train_begin() { }
    void ICallback.on_train_end() { }
    void ICallback.on_epoch_end(int epoch, Dictionary<string, float> epoch_logs) { }
    void ICallback.on_predict_begin() { }
    void ICallback.on_predict_batch_begin(long step) { }
    void ICallback.on_predict_batch_end(long end_step, Dictionary<string, Tensors> logs) { }
    void ICallback.on_predict_end() { }
    void ICallback.on_test_begin() { }
    void ICallback.on_test_end(Dictionary<string, float> logs) { }
    void ICallback.on_test_batch_begin(long step) { }
    void ICallback.on_test_batch_end(long end_step, Dictionary<string, float> logs) { }
}
