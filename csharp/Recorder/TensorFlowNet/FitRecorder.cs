#nullable enable

namespace TfMirror.Recording;

using System;
using System.Collections.Generic;
using System.Linq;
using Tensorflow;
using Tensorflow.Keras.Engine;
using Tensorflow.Keras.Losses;
using Tensorflow.NumPy;
using static Tensorflow.Binding;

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
        : base(recorder, TfVariables.Of(model))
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
            TfArrays.OneOrList(x.Select((input, i) => Copy(input.numpy(), $"inputs/{i}"))), Copy(y.numpy(), "targets"), weights, loss,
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
            // The library takes null here, although it does not declare that.
            batch.SampleWeights is null ? null! : AsFitGivesIt(batch.SampleWeights));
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
    private ILossFunc CompiledLoss() => KerasGraph.Field<ILossFunc>(_model, "loss")
        ?? throw new NotSupportedException("the model's compiled loss was not found; FitRecorder knows TensorFlow.Keras 0.15");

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
